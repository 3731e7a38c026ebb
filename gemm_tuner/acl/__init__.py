"""ACL's file formats, and the rules by which its operators use them."""
