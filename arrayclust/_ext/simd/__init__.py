"""Sources that are compiled once per instruction set, into the folders beside this one."""
