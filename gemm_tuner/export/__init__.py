"""The files that ACL loads: writing them, and asking what ACL makes of them."""
