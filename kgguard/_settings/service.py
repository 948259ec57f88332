"""The `service` section: a workspace that another OS user holds."""

from kgguard._settings.base import Section


class Service(Section):
    pass
