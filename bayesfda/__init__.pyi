from . import datasets as datasets
from . import plot as plot
from .bayes.models import build_model as build_model
from .bayes.posterior import Posterior as Posterior
from .bayes.priors import Priors as Priors
from .bayes.sampling import sample as sample
from .checks import check as check
from .checks.comparison import compare as compare
from .distances import uniformity as uniformity
from .distances import wasserstein as wasserstein
from .fitting import ConvergenceWarning as ConvergenceWarning
from .fitting import Fit as Fit
from .fitting import fit as fit
from .inference import plan as plan
from .inference import spectrum as spectrum
from .population import Population as Population
from .predictive import Predictive as Predictive
from .reading import read as read
from .regression import Regression as Regression
from .regression import regress as regress
from .reporting import report as report
from .simulation import simulate as simulate
from .storage import load as load
from .storage import save as save
from .visits import Visits as Visits

__version__: str
