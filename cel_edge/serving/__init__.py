"""The HTTP service. Everything but `settings` needs the serve extra; `service.Service` runs it."""
