// slowest FILE...: prints the three regions of .cali files that took the most time.
#include <caliper/common/OutputStream.h>
#include <caliper/reader/CalQLParser.h>
#include <caliper/reader/CaliReader.h>
#include <caliper/reader/QueryProcessor.h>

int main(int argc, char** argv)
{
    const cali::CalQLParser parser("select region, sum(time.duration) as seconds where region group by region "
                                   "order by seconds desc limit 3 format table");
    cali::OutputStream out;
    out.set_stream(cali::OutputStream::StdOut);
    cali::QueryProcessor query(parser.spec(), out);

    cali::CaliperMetadataDB db;
    cali::CaliReader reader;
    for (int file = 1; file < argc; ++file)
        reader.read(argv[file], db, nullptr, query);
    query.flush(db);

    if (reader.error())
        std::cerr << reader.error_msg() << "\n";
    return reader.error();
}
