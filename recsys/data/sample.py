"""Made-up films and ratings for the demo: no public set may be shipped with a product."""

import numpy as np
import pandas as pd

NOUNS = {
    "Action": "Pursuit Strike Getaway Showdown Mission Ambush Convoy Fury",
    "Animation": "Penguin Dragon Teapot Panda Balloon Otter Robot Acorn",
    "Comedy": "Wedding Roommate Vacation Reunion Mix-Up Intern In-Law Prank",
    "Crime": "Heist Alibi Witness Verdict Informant Ransom Precinct Swindle",
    "Horror": "Cellar Haunting Curse Scream Crypt Séance Asylum Omen",
    "Romance": "Kiss Letter Promise Embrace Waltz Serenade Courtship Vow",
    "Sci-Fi": "Orbit Android Nebula Colony Signal Wormhole Starship Clone",
    "Western": "Canyon Outlaw Sheriff Stampede Frontier Saloon Gulch Posse",
}
ADJECTIVES = "Last Silent Crimson Midnight Lost Golden Broken Secret Wild Distant"
START, YEAR = 1_640_995_200, 365 * 86_400  # 2022


def make_sample(users: int = 600, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Ratings and films. Each user favours two genres and an era, and rates in a few sittings."""
    random = np.random.default_rng(seed)
    names = [
        (f"The {adjective} {noun}", genre)
        for genre, nouns in enumerate(NOUNS.values())
        for noun in nouns.split()
        for adjective in ADJECTIVES.split()
    ]
    titles, genres = zip(*(names[k] for k in random.permutation(len(names))), strict=True)
    years = random.integers(1960, 2022, len(titles))
    fame, quality = 1 / (np.arange(len(titles)) + 25), random.normal(0, 0.5, len(titles))

    histories = []
    for user in range(1, users + 1):
        taste = np.zeros(len(NOUNS))
        taste[random.choice(len(NOUNS), 2, replace=False)] = 1.5, 1.1
        appeal = taste[list(genres)] - abs(years - random.integers(1960, 2022)) / 30
        chances = fame * np.exp(2.2 * appeal)
        count = int(np.clip(random.lognormal(3.5, 0.5), 8, 150))
        films = random.choice(len(titles), count, replace=False, p=chances / chances.sum())
        stars = 3.2 + 0.8 * appeal[films] + quality[films] + random.normal(0, 0.5, count)
        sittings = random.choice(random.integers(START, START + 2 * YEAR, 6), count)
        columns = {
            "userId": user,
            "movieId": films + 1,
            "rating": np.clip(np.round(2 * stars) / 2, 0.5, 5),
            "timestamp": sittings + random.integers(0, 3600, count),
        }
        histories.append(pd.DataFrame(columns))
    films_table = {
        "movieId": np.arange(len(titles)) + 1,
        "title": [f"{title} ({year})" for title, year in zip(titles, years, strict=True)],
        "genres": np.array(list(NOUNS))[list(genres)],
    }
    return pd.concat(histories, ignore_index=True), pd.DataFrame(films_table)
