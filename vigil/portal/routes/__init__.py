"""The pages. Each route asks `flows.steps` and draws the answer."""

from fastapi import APIRouter

PAGES = APIRouter(include_in_schema=False)
