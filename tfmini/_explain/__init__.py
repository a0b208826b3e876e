"""Shape reports and notebook display."""
