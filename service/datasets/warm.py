"""Loads what the readers load on first use, so that no request waits for it."""

from service.datasets.readers.delimited import read_delimited
from service.datasets.tabulate import tabulate
from service.schemas.datasets import UploadOptions
from service.work.context import Context


def warm_up() -> None:
    options, context = UploadOptions(), Context()
    tabulate(read_delimited(b"a,b,c\n1.5,x,1\nNA,y,2\n", options, context, []), options, "body", context, [])
