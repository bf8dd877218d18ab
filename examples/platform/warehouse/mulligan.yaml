service: warehouse
extends: platform:base.yaml

consumers:
  # The shop has a consumer of this name too. The base's naming keeps them apart.
  orders:
    topic: placed
    retry: {max_attempts: 2}
