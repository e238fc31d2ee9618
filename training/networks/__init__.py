"""The networks that members are made of."""
