"""What the action plugins do on the controller.

A plain checkout has no `ansible_collections` package to import from, so the plugins put this folder's parent on
`sys.path`. The code runs on Python 3.9, as ansible-core 2.15 does.
"""
