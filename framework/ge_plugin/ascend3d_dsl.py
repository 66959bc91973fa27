"""GE imports this file, when its folder is on ASCEND_CUSTOM_OPP_PATH, to run our DSL operators."""

from ascend3d.framework.ge_execute import register_implementations

register_implementations()
