"""The kinds of model that a `model` string can hold. A module is named for its kind, and exports `KIND`."""
