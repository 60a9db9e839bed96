"""Write the made-up export that the tutorial starts from: ratings.csv, orders.csv, dishes.csv and customers.csv."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
kinds = ["curry", "noodles", "pasta", "salad", "soup", "stew", "tacos", "pie", "risotto", "wrap"]
main = ["bean", "beef", "chicken", "fish", "lamb", "tofu"]
names = [f"{first} {second}" for first in main for second in kinds]
meat, spicy = np.isin(np.repeat(main, 10), ["beef", "chicken", "lamb"]), np.tile(np.isin(kinds, ["curry", "tacos"]), 6)
tags = ["|".join(["meat" if m else "no meat", "spicy" if s else "mild"]) for m, s in zip(meat, spicy, strict=True)]
pd.DataFrame({"dish": 100 + np.arange(60), "name": names, "tags": tags}).to_csv("dishes.csv", index=False)

customers, age = np.array([f"c{number:03}" for number in range(300)]), rng.integers(18, 70, 300)
pd.DataFrame({"customer": customers, "age": age}).to_csv("customers.csv", index=False)

# Customers differ in how they take to meat, to heat (the young like it more), and to something that no tag tells.
dishes = np.column_stack([meat - 0.5, spicy - 0.2, rng.normal(0, 0.5, 60)])
tastes = rng.standard_normal((300, 3)) + np.outer((44 - age) / 15, [0, 1, 0])
who, what = np.nonzero(rng.random((300, 60)) < 0.5)
rating = 3 + rng.normal(0, 0.3, 60)[what] + 0.8 * np.vecdot(dishes[what], tastes[who]) + rng.normal(0, 0.5, len(who))
ratings = {"customer": customers[who], "dish": 100 + what, "rating": rating.round(1)}
pd.DataFrame(ratings).to_csv("ratings.csv", index=False)

# They order the dishes that they like, and some of those again.
orders = rng.poisson(np.exp(1.2 * tastes @ dishes.T + rng.normal(-2, 0.5, 60)).clip(max=3))
who, what = np.divmod(np.repeat(np.arange(orders.size), orders.ravel()), 60)
pd.DataFrame({"customer": customers[who], "dish": 100 + what}).to_csv("orders.csv", index=False)
