"""The store. Each transaction is one function of a `Db`, in the SQL that SQLite and PostgreSQL share.

Some stored names are older than the code's words. The table `unobserved` holds cursors, `happenings` system events,
and `tallies` rollups. In `turns`, `host` is the turn that a steer is for, and `hosted` means `on_gateway`. In `nodes`,
`hosting` marks a gateway. In `deliveries`, `is_news` means that the target's session has yet to read the delivery.
"""
