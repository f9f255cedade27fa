"""Prints the table of docs/tutorial.md: made-up measurements of fruit, the same on every run."""

import random

# A kind's usual width and height in centimetres, and its grams for each cubic centimetre of the box around it.
KINDS = {"apple": (7.6, 7.0, 0.43), "lemon": (5.8, 7.8, 0.47), "orange": (7.6, 7.5, 0.50), "pear": (6.5, 9.2, 0.42)}

generator = random.Random(0)
print("weight,width,height,kind")
for kind, usual in list(KINDS.items()) * 250:
    size = generator.gauss(1, 0.07)
    width, height, density = (value * generator.gauss(1, 0.04) for value in usual)
    width, height = size * width, size * height
    print(f"{density * width * width * height:.0f},{width:.1f},{height:.1f},{kind}")
