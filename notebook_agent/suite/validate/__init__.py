"""`validate`: what is wrong or unsafe in the definitions, found without running them."""
