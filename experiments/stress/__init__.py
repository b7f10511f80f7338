"""Full-size and hostile conditions: millions of rows, many clients, and runs that are killed."""
