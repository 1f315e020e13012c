"""The U(1) field, the Dirac operators and the action. Modules load on first use."""

from pkgutil import iter_modules

from schwinger.lazy import lazy_names

__getattr__ = lazy_names(__name__, {module.name: module.name for module in iter_modules(__path__)})
