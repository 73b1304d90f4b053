nereid_component(backend)
