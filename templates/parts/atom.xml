{% macro feed(title, page, updated) -%}
<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
<id>{{ absolute(page) }}</id>
<title>{{ title }}</title>
<link rel="self" href="{{ absolute(this_page()) }}"/>
<link rel="alternate" type="text/html" href="{{ absolute(page) }}"/>
<updated>{{ updated|iso_time }}</updated>
<author><name>forge</name></author>
{{ caller() }}
</feed>
{%- endmacro %}

{# `version` tells apart two entries for one page, as when a tag is moved. #}
{% macro entry(title, page, updated, author=none, version=none) -%}
<entry>
<id>{{ absolute(page) }}{{ "#" ~ version if version }}</id>
<title>{{ title }}</title>
<link rel="alternate" type="text/html" href="{{ absolute(page) }}"/>
<updated>{{ updated|iso_time }}</updated>
{% if author %}<author><name>{{ author }}</name></author>{% endif %}
<content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">{{ caller() }}</div></content>
</entry>
{%- endmacro %}
