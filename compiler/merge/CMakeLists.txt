nereid_component(merge LINKS nereid_transforms)
