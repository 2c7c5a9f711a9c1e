"""What is in the rows: blocks, passes over them, counts, subgroup_moments and the driver's sample."""
