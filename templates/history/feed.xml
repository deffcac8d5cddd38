{% import "parts/atom.xml" as atom %}
{% from "parts/changes.html" import action_label, sync_title %}
{% call atom.feed(mirror.name ~ ": " ~ _("Sync history"), links.page("history"), page.items[0].at if page.items else mirror.created_at) %}
{% for sync in page.items %}
{% call atom.entry(sync_title(sync), links.page("history/" ~ sync.id), sync.at) %}
<p>{{ sync_title(sync) }}</p>
<ul>
{% for change in changes[sync.id].items %}
<li>{{ change.ref }}: {{ action_label(change) }}{{ " (" ~ _("frozen here") ~ ")" if change.frozen else "" }}
{% if change.old_id and change.commit and change.kept %}<a href="{{ absolute(links.commit(change.commit.id)) }}">{{ change.old_id }}</a>{% else %}{{ change.old_id or "" }}{% endif %}
{% if change.new_id %} → {{ change.new_id }}{% endif %}</li>
{% endfor %}
</ul>
{% endcall %}
{% endfor %}
{% endcall %}
