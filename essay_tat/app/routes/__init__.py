"""The app's routes, one module per page.

GET renders a page and changes nothing. PUT saves one value and is idempotent, so that a page can retry it. POST submits
a form, and answers with the `location` to go to, a `message` to show, or null.
"""
