"""Deskinlet's adapter for django-helpdesk."""
