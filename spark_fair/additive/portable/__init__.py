"""A card as sqlglot trees that mean the same in every engine. SQL and PMML are both written from them."""
