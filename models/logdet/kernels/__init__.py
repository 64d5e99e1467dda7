"""Compiled spans and leverages, on which the logdet certificate and the native solver stand."""
