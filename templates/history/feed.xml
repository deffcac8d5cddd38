<?xml version="1.0" encoding="utf-8"?>
{% from "parts/changes.html" import action_label, sync_title %}
<feed xmlns="http://www.w3.org/2005/Atom" xml:lang="{{ language }}">
<id>{{ absolute(links.page("history")) }}</id>
<title>{{ mirror.name }}: {{ _("Sync history") }}</title>
<link rel="self" href="{{ absolute(links.page('history.atom')) }}"/>
<link rel="alternate" type="text/html" href="{{ absolute(links.page('history')) }}"/>
<updated>{{ (page.items[0].at if page.items else mirror.created_at)|iso_time }}</updated>
<author><name>forge</name></author>
{% for sync in page.items %}
{% set url = absolute(links.page("history/" ~ sync.id)) %}
<entry>
<id>{{ url }}</id>
<title>{{ sync_title(sync) }}</title>
<link rel="alternate" type="text/html" href="{{ url }}"/>
<updated>{{ sync.at|iso_time }}</updated>
<content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml"><p>{{ sync_title(sync) }}</p><ul>
{% for change in changes[sync.id].items %}
<li>{{ change.ref }}: {{ action_label(change) }}
{% if change.old_id and change.commit and change.kept %}<a href="{{ absolute(links.archive(change.commit.id, 'tar.gz')) }}">{{ change.old_id }}</a>{% else %}{{ change.old_id or "" }}{% endif %}
{% if change.new_id %} → {{ change.new_id }}{% endif %}</li>
{% endfor %}
</ul></div></content>
</entry>
{% endfor %}
</feed>
