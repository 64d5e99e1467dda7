"""What is solved: one optimisation problem a file, with its data, formulation and certificate."""
