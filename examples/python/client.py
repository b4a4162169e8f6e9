"""Asks banditd which button to show, then reports a checkout. See docs/clients.md."""

import banditd

bandit = banditd.Client()

decision = bandit.choose("checkout-button", fallback="blue")
print("show", decision.arm)

# The visitor checks out. The report is sent in the background, at the latest on exit.
bandit.report(decision.id, 1)
