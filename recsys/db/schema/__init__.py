"""The tables, as the code expects them. Migrations build them, and the views over them."""
