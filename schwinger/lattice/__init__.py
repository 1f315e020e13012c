"""The U(1) field, the Kogut-Susskind operator and what is measured on them."""
