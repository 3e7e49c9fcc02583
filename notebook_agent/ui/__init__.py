"""What people see and type. The magics and the console script share `cli`."""
