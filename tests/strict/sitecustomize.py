"""Python runs this at start-up. PYTHONWARNINGS cannot name a package with all its modules."""

import warnings

for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
    warnings.filterwarnings("error", category=category, module="facelm")
