"""Just enough of a browser: it keeps cookies, follows redirects and submits a page's form."""

from html.parser import HTMLParser

import httpx


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.fields, self.links, self.action = response, {}, [], None
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.action = self.response.url.join(attributes["action"])
        elif tag == "input" and "name" in attributes:
            self.fields[attributes["name"]] = attributes.get("value") or ""
        elif tag == "a":
            self.links.append(attributes["href"])


class Browser(httpx.Client):
    def __init__(self, mounts=None):
        super().__init__(mounts=mounts, follow_redirects=True, trust_env=False, verify=False, timeout=60)

    def submit(self, response, *, follow=True, **answers):
        page = Page(response)
        return self.post(page.action, data=page.fields | answers, follow_redirects=follow)

    def create_app(self, link, **answers):
        """From the printed link to the address at which GitHub sends the browser back."""
        confirmation = self.submit(self.get(link), **{"organization": "acme"} | answers)
        return self.submit(self.submit(confirmation), follow=False).headers["location"]

    def install(self, created):
        return self.submit(
            self.get(next(link for link in Page(created).links if "/installations/" in link)), follow=False
        )
