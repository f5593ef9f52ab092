"""Crawls that share one job. Each member has some slots of the domains, and Redis carries the rest.

1. A member's frontier knows nothing of slots. At each commit its outbox takes the new pages that lie in
   others' slots out of the queue, and turns them and their cash into links. It also notes what has become
   of the member's own pages.
2. After the commit these rows are added to each slot's log, a Redis stream. A message has a number, so one
   that is sent twice is taken once.
3. A slot's owner reads its log into its store, and saves its position in the same commit. A new owner reads
   the log from the start. That one mechanism serves a death, a late joiner, import, restore and forget. Now
   and then the owner writes all the slot's pages anew, and the older entries are trimmed.
4. A heartbeat, several times a second, renews the leases, draws tokens from `max_pages`, and takes turns at
   addresses that several domains share. The crawl ends when every member is idle and has read all the news.

`partition` has the outbox and the inbox, and knows a store but not Redis. `redis` has the client, the logs
and the registry. `member` has the rounds that join the two, and `admin` the commands' work.
"""
