nereid_component(codegen LINKS nereid_layout)
