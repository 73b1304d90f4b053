nereid_component(layout LINKS nereid_dialects)
