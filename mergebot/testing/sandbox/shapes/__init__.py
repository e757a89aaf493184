"""GitHub's JSON for each kind of object, as of API version 2022-11-28."""
