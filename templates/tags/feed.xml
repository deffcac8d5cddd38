{% import "parts/atom.xml" as atom %}
{% call atom.feed(mirror.name ~ ": " ~ _("Tags"), links.page("tags"), page.items[0].updated_at if page.items else mirror.created_at) %}
{% for tag in page.items %}
{% call atom.entry(tag.name, links.page("tags/" ~ tag.name), tag.updated_at, version=tag.object_id) %}<pre>{{ tag.message or (tag.commit.subject if tag.commit) }}</pre>{% endcall %}
{% endfor %}
{% endcall %}
