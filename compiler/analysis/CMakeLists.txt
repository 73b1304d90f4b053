nereid_component(analysis LINKS nereid_layout)
