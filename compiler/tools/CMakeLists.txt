nereid_add_subdirectories()
