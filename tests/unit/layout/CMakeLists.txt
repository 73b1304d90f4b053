nereid_unit_test(layout LINKS nereid_layout)
