"""The demo's monorepo: a library, a service that uses it, another that does not, and real tests."""

import shlex
import sys

from mergebot.testing.demo.stage import CiJob


def _job(name: str, *folders: str) -> CiJob:
    tests = " ".join(f"{folder}/test_*.py" for folder in folders)
    return CiJob(name, f"PYTHONPATH=libs:services {shlex.quote(sys.executable)} -m unittest {tests}", folders)


CART = _job("test cart", "services/cart", "libs/money")
CATALOGUE = _job("test catalogue", "services/catalogue")


def module(path: str, source: str, *, expect: str, equals: object) -> dict[str, str]:
    """A module, and a test that the expression `expect` on it has a certain value."""
    name = path.split("/", 1)[1].removesuffix(".py").replace("/", ".")
    test = f"""\
import unittest

from {name} import {expect.partition("(")[0]}


class Test(unittest.TestCase):
    def test(self):
        self.assertEqual({expect}, {equals!r})
"""
    return {path: source, "/test_".join(path.rsplit("/", 1)): test}


FILES = {
    ".github/mergebot.yml": 'jobs:\n  "test {package}": {each: [cart, catalogue]}\n',
    "libs/money/pyproject.toml": '[project]\nname = "money"\n',
    "services/cart/pyproject.toml": '[project]\nname = "cart"\ndependencies = ["money"]\n',
    "services/catalogue/pyproject.toml": '[project]\nname = "catalogue"\n',
    **module(
        "libs/money/tax.py",
        "def with_tax(cents):\n    return cents * 120 // 100\n",
        expect="with_tax(1000)",
        equals=1200,
    ),
    **module(
        "libs/money/text.py",
        "def euros(cents):\n    return f'EUR {cents / 100:.2f}'\n",
        expect="euros(250)",
        equals="EUR 2.50",
    ),
    **module(
        "services/cart/total.py",
        "from money.tax import with_tax\n\n\ndef total(prices):\n    return with_tax(sum(prices))\n",
        expect="total([200, 300])",
        equals=600,
    ),
    **module(
        "services/catalogue/search.py",
        "def search(word, names):\n    return [name for name in names if word in name]\n",
        expect="search('tea', ['teapot', 'mug'])",
        equals=["teapot"],
    ),
}

COUPONS = module(
    "services/cart/coupon.py",
    "def discounted(cents, percent):\n    return cents * (100 - percent) // 100\n",
    expect="discounted(500, 10)",
    equals=450,
)
SLUGS = module(
    "services/catalogue/slug.py",
    "def slug(name):\n    return '-'.join(name.lower().split())\n",
    expect="slug('Blue Teapot')",
    equals="blue-teapot",
)
BROKEN_TAX = {"libs/money/tax.py": "def with_tax(cents):\n    return cents * (120 // 100)\n"}
SHIPPING = module(
    "services/cart/shipping.py",
    "def shipping(cents):\n    return 0 if cents >= 5000 else 495\n",
    expect="shipping(5000)",
    equals=0,
)

# One renames a function and the other adds a caller of the old name. They share no file, so git sees no conflict.
RENAME = module(
    "libs/money/text.py",
    "def price(cents, currency='EUR'):\n    return f'{currency} {cents / 100:.2f}'\n",
    expect="price(250)",
    equals="EUR 2.50",
)
RECEIPTS = module(
    "services/cart/receipt.py",
    "from money.text import euros\n\n\ndef receipt(cents):\n    return f'Paid: {euros(cents)}'\n",
    expect="receipt(600)",
    equals="Paid: EUR 6.00",
)

STOCK = module(
    "services/catalogue/stock.py",
    "def in_stock(counts):\n    return sorted(name for name, count in counts.items() if count)\n",
    expect="in_stock({'mug': 0, 'teapot': 3})",
    equals=["teapot"],
)
SPLIT_BILLS = module(
    "libs/money/split.py",
    "def split(cents, ways):\n    return [(cents + turn) // ways for turn in range(ways)]\n",
    expect="split(100, 3)",
    equals=[33, 33, 34],
)

GIFT_WRAP = module(
    "services/cart/wrap.py",
    "def wrapped(cents):\n    return cents + 150\n",
    expect="wrapped(100)",
    equals=250,
)
SORTING = module(
    "services/catalogue/order.py",
    "def by_name(names):\n    return sorted(names, key=str.lower)\n",
    expect="by_name(['Tea', 'mug'])",
    equals=["mug", "Tea"],
)

# One change to both services, whose catalogue half is wrong at first.
BUNDLES = module(
    "services/cart/bundle.py",
    "def bundled(prices):\n    return sum(prices) - min(prices)\n",
    expect="bundled([100, 200, 300])",
    equals=500,
) | module(
    "services/catalogue/badge.py",
    "def badge(count):\n    return f'{count} for {count}'\n",
    expect="badge(3)",
    equals="3 for 2",
)
BADGE_FIX = {"services/catalogue/badge.py": "def badge(count):\n    return f'{count} for {count - 1}'\n"}
