"""A made-up grocer's tables, for the demo and the manual."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

# What is bought together for each occasion, which is also its products' category.
OCCASIONS = {
    "Breakfast": "Oats, Milk, Honey, Yoghurt, Blueberries, Granola",
    "Coffee": "Coffee Beans, Paper Filters, Cream, Cane Sugar, Biscotti, Descaler",
    "Pasta": "Spaghetti, Tomato Sauce, Parmesan, Basil, Olive Oil, Garlic",
    "Curry": "Basmati Rice, Coconut Milk, Curry Paste, Naan, Coriander, Chickpeas",
    "Tacos": "Tortillas, Salsa, Avocados, Black Beans, Limes, Jalapeños",
    "Baking": "Flour, Butter, Eggs, Yeast, Vanilla, Cocoa",
    "Barbecue": "Charcoal, Sausages, Burger Buns, Mustard, Skewers, Firelighters",
    "Baby": "Nappies, Baby Wipes, Formula, Fruit Purée, Bibs, Baby Lotion",
    "Cat": "Cat Food, Cat Litter, Cat Treats, Toy Mouse, Flea Drops, Brush",
    "Cleaning": "Washing Powder, Sponges, Bin Bags, Dish Soap, Rubber Gloves, Polish",
}
BRANDS = "Hilltop", "Larder & Co", "Daily"
START, DAYS = pd.Timestamp("2024-01-01", tz="UTC"), 180
GUESTS = 0.15  # of the customers


@dataclass(frozen=True)
class Shop:
    products: pd.DataFrame  # id, name, category, brand, price
    orders: pd.DataFrame  # id, customer_id, status, created_at
    order_lines: pd.DataFrame  # order_id, product_id, quantity, unit_price
    page_views: pd.DataFrame  # customer_id, visit_id, product_id, viewed_at
    cart_items: pd.DataFrame  # customer_id, visit_id, product_id, added_at

    def events(self) -> pd.DataFrame:
        """The orders, views and carts as one log, as an export would have them."""
        lines = self.order_lines.merge(self.orders, left_on="order_id", right_on="id")
        bought = lines.assign(kind="purchase", visit_id="order " + lines["order_id"].astype(str))
        logs = (
            self.page_views.assign(kind="view").rename(columns={"viewed_at": "created_at"}),
            self.cart_items.assign(kind="cart").rename(columns={"added_at": "created_at"}),
            bought.drop(columns=["id", "order_id"]),
        )
        return pd.concat(logs).sort_values("created_at", kind="stable", ignore_index=True)


def make_shop(customers: int = 400, seed: int = 0) -> Shop:
    """Each customer has a brand, a few occasions and a few staples. A guest comes only once."""
    random = np.random.default_rng(seed)
    products = pd.DataFrame(
        (f"{brand} {good}", occasion, brand)
        for occasion, goods in OCCASIONS.items()
        for good in goods.split(", ")
        for brand in BRANDS
    ).set_axis(["name", "category", "brand"], axis=1)
    products.insert(0, "id", products.index + 1)
    products["price"] = random.integers(1, 12, len(products)) - 0.01
    shelves = products["id"].to_numpy().reshape(len(OCCASIONS), -1, len(BRANDS))
    fame = 1 / (np.arange(len(OCCASIONS)) + 3)
    needed = np.linspace(0.8, 0.15, shelves.shape[1])  # the first goods of an occasion most

    orders: list[Any] = []
    lines, views, carts = list[Any](), list[Any](), list[Any]()
    for customer in range(1, customers + 1):
        who = None if customer > (1 - GUESTS) * customers else customer
        own = shelves[:, :, random.integers(len(BRANDS))]
        occasions = random.choice(len(own), 3, replace=False, p=fame / fame.sum())
        staples = random.choice(own[occasions].ravel(), 3, replace=False)
        visits = random.integers(3, 12) if who else 1
        for second in np.sort(random.integers(0, DAYS * 86_400, visits)):
            time, visit = START + pd.Timedelta(seconds=second), f"v{customer}-{second}"
            occasion = random.choice(occasions if random.random() < 0.8 else len(own))
            wanted = own[occasion][random.random(len(needed)) < needed]
            seen = random.permutation([*wanted, *random.choice(shelves[occasion].ravel(), 2)])
            views += [(who, visit, item, time) for item in seen]
            carts += [(who, visit, item, time + pd.Timedelta(minutes=1)) for item in wanted]
            if basket := sorted({*wanted, *staples[random.random(len(staples)) < 0.6]}):
                status = random.choice(["paid", "refunded", "cancelled"], p=[0.94, 0.03, 0.03])
                orders.append((len(orders) + 1, who, str(status), time + pd.Timedelta(minutes=5)))
                lines += [(len(orders), item, random.geometric(0.7)) for item in basket]

    def table(rows: list[Any], names: str) -> pd.DataFrame:
        frame = pd.DataFrame(rows, columns=names.split())
        return frame.astype({"customer_id": "Int64"} if "customer_id" in frame else {})

    order_lines = table(lines, "order_id product_id quantity")
    order_lines["unit_price"] = products["price"].to_numpy()[order_lines["product_id"] - 1]
    return Shop(
        products,
        table(orders, "id customer_id status created_at"),
        order_lines,
        table(views, "customer_id visit_id product_id viewed_at"),
        table(carts, "customer_id visit_id product_id added_at"),
    )
