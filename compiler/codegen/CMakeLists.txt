nereid_component(codegen LINKS nereid_analysis)
