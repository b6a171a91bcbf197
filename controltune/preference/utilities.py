"""The fits of `oocopula.learning`, and the utilities that the thesis learned for the air path.

In those, output 1 is the boost pressure and output 2 is the EGR rate.
"""

from oocopula.learning import Comparisons as Comparisons
from oocopula.learning import Utility as Utility
from oocopula.learning import fit_bayes as fit_bayes
from oocopula.learning import fit_gp as fit_gp
from oocopula.learning import fit_ratings as fit_ratings
from oocopula.learning import load as load
from oocopula.learning import simulate_rater as simulate_rater
from oocopula.learning.utilities import LinearUtility

# (3.31): times in seconds; overshoot and undershoot as proportions of the step.
THESIS_STEP = LinearUtility.of_costs(
    {
        "rise_time_1": 0.03,
        "settling_time_1": 0.0238,
        "overshoot_1": 0.0113,
        "undershoot_1": 0.0295,
        "rise_time_2": 0.0465,
        "settling_time_2": 0.0455,
        "overshoot_2": 0.4107,
        "undershoot_2": 0.4029,
    }
)

# The negative of the cost (6.31). The weights depend on the outputs' units.
THESIS_IAE = LinearUtility.of_costs({"iae_1": 0.0019, "iae_2": 0.4659})
