from .bayesian import fit_bayes as fit_bayes
from .comparisons import Comparisons as Comparisons
from .comparisons import simulate_rater as simulate_rater
from .smooth import fit_gp as fit_gp
from .smooth import fit_ratings as fit_ratings
from .utilities import Utility as Utility
from .utilities import load as load
