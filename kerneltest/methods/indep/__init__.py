"""`indep`: whether two variables are independent, perhaps given others."""

from kerneltest.commands import Command, Variable, X, Y

COMMAND = Command(
    "indep",
    """Are two groups of columns independent?

    Finds dependence of any shape between numbers, categories, dates, text or embeddings.""",
    "sample_data/penguins.csv --x species --y body_mass_g",
    [X, Y, Variable("given", "Test independence given these columns.", required=False)],
    methods=("hsic", "coco", "rdc"),
    without=("save_model", "save"),
    place_in_help=1,
)
