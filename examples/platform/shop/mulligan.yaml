service: shop
extends: platform:base.yaml

consumers:
  orders:
    topic: placed
    rate_limit: 20/s
