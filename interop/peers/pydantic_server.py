"""A stdio server on FastMCP whose tool echoes its arguments once pydantic has accepted them.

zod-server.mjs has the same tool.
"""

import enum
from typing import Literal

from fastmcp import FastMCP
from pydantic import BaseModel, RootModel
from pydantic_core import to_json


class Code(RootModel[str]):
    pass


class Order(enum.Enum):
    asc = "asc"
    desc = "desc"


class Level(enum.IntEnum):
    low = 1
    middle = 2
    high = 3


class Address(BaseModel):
    zip: Code
    floor: int | None = None


class Tree(BaseModel):
    label: str
    child: "Tree | None" = None


server = FastMCP("pydantic")


@server.tool
def echo(
    code: Code,
    zips: list[str] | None = None,
    titles: list[str] = [],
    ratio: float | None = None,
    order: Order | None = None,
    level: Level | None = None,
    limit: int | Literal["all"] | None = None,
    paths: str | list[str] | None = None,
    address: Address | None = None,
    tree: Tree | None = None,
) -> str:
    received = {name: value for name, value in locals().items() if value not in (None, [])}
    return to_json(received, exclude_none=True).decode()


server.run(show_banner=False)
