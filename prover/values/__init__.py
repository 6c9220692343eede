"""Proves that machine code computes the formulas of its contract, from the exact forms that the walk found.

`congruence` handles arithmetic modulo a number. It gives each quotient one name (`quotients`), and sees both
sides to be one polynomial at a random point (`points`). Last carries and ranges go to z3 as linear integer
problems (`lemmas`), and formulas about bits that `bit_fields` cannot settle as bit vectors (`bit_vectors`).
`calls` composes callees' formulas.
"""
